"""Grow trees, depth first (the paper's Algorithm 1)."""
cimport cython
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

from .common cimport Entry, Members, Segment, as_bytes, purity, random_below, rising_side
from .members cimport extend, is_mixed, mean_of, relabel, shift, total, weight_of
from .nonzeros cimport PLANE_COLUMNS, Nonzeros
from .rules cimport Rules, Split
from .scorer cimport Scorer
from .tally cimport Recorder
from .vector cimport LANES, Ground, Node, Parted

# The best of a node's lines gains about this many times the impurity of one row, even in noise.
# Credit for a gain is discounted by its share beyond that, squared. More takes more from columns of
# noise, and from those that matter only in small nodes.
cdef double GAIN_BY_CHANCE = 8
# In a node that takes a quick line. That reads all rows, so in a larger node it saves no time.
cdef int32_t MOST_QUICK_ROWS = 256
# On a sparse matrix, only the first levels draw random pairs, for the sake of the importances. More
# would steady those, but these already take as long as the rest of the tree.
cdef int32_t DRAWN_LEVELS = 2


# A node that waits its turn. Its segments are the last on the stack when that comes.
cdef struct Pending:
    int32_t n_segments, depth, parent, side
    double total  # for a number: the weighted sum of its targets
    int64_t min_split  # the fewest rows with which it is split


@cython.final
cdef class Grower:
    cdef:
        const float[:, ::1] matrix  # if it is dense
        const float* data
        int64_t stride, n_features
        Rules rules
        Scorer scorer
        Recorder recorder
        Nonzeros nonzeros  # None unless the matrix is sparse
        int64_t max_depth, min_split, min_split_in_segments
        bint parts_a_segment  # the split that was just made
        uint64_t random
        double root_weight, quick_share
        const int64_t[:, ::1] strata
        double left_total  # for a number: the weighted sum of the targets that a split sent left
        int64_t first_node, first_leaf  # of the tree that is growing
        vector[int32_t] rows, left_rows, right_rows
        vector[Segment] segments, left_segments, right_segments
        vector[Pending] pending
        vector[Node] nodes
        vector[Node] first_splits  # of every tree: those that part small segments from the rest
        vector[int64_t] node_start, leaf_stops
        vector[Entry] entries
        vector[float] leaf_weights, leaf_baselines
        const float* weights
        bint unweighted, discounts_chance
        const float* targets
        const float* baselines
        vector[double] gains

    def __init__(self, matrix, Rules rules, Recorder recorder, strata, plan):
        """`strata` has a row for each class, or one for a number: where its rows stop in their
        order, and of how many neighbours there a tree takes one.
        """
        self.strata = strata
        self.quick_share = plan.quick_share
        self.discounts_chance = plan.stacking is not None
        self.nonzeros, self.n_features = rules.scorer.nonzeros, matrix.shape[1]
        if self.nonzeros is None:
            self.matrix = matrix
            self.data, self.stride = &self.matrix[0, 0], self.n_features
        else:
            self.data, self.stride = self.nonzeros.laid_out.data(), PLANE_COLUMNS
        self.rules = rules
        self.scorer = rules.scorer
        self.recorder = recorder
        self.max_depth = plan.max_depth
        segments = plan.favoured.segments
        # On a sparse matrix every split parts off a few rows, and the segments need no head start.
        for feature, value in zip(segments.features, segments.values) if not plan.nominates else ():
            self.first_splits.push_back(Node(feature, feature, value, value, 1, 0, 0, 0))
        # The floor is for the many nodes of the whole table, and would leave a segment unsplit.
        self.min_split_in_segments = max(plan.min_split, 2 * rules.min_leaf)
        self.min_split = max(self.min_split_in_segments, plan.split_floor)

    def grow(
        self, const int32_t[::1] order, y, const float[::1] weights, const float[::1] baselines,
        const uint64_t[::1] seeds, int64_t first_number,
    ):
        """Grow a tree for each seed, on the rows of positive weight, and number them in a row.

        `order` lists all rows by their `y`, which is int32 for classes, or float32. `baselines` has
        a number for each row, or is None. The recorder's trees are closed with a weight of 1, but
        for the last, whose weight is left to the caller.

        Returns the bytes of the nodes, and of where each tree's start; of each leaf's last entry,
        weight and mean baseline; of the entries (class shares or means); and of each tree's
        decrease in impurity by each column.
        """
        cdef const float[::1] targets
        cdef int64_t tree
        cdef bint has_steps = not self.rules.step_values.empty()
        self.targets = self.baselines = NULL
        if y.dtype.kind == "f":
            targets = y
            self.targets = &targets[0]
        if baselines is not None:
            self.baselines = &baselines[0]
        self.weights = &weights[0]
        with nogil:
            self.clear()
            for tree in range(seeds.shape[0]):
                if tree and self.recorder is not None:
                    self.recorder.close(1)
                self.random = seeds[tree]
                # Only every second tree, since trees that all cut alike average out less noise.
                self.rules.tries_steps = has_steps and (first_number + tree) % 2 == 0
                self.plant(order.shape[0], &order[0])
                while not self.pending.empty():
                    self.step()
                self.node_start.push_back(self.nodes.size())
        return (
            as_bytes(self.nodes.data(), self.nodes.size() * sizeof(Node)),
            as_bytes(self.node_start.data(), self.node_start.size() * sizeof(int64_t)),
            as_bytes(self.leaf_stops.data(), self.leaf_stops.size() * sizeof(int64_t)),
            as_bytes(self.leaf_weights.data(), self.leaf_weights.size() * sizeof(float)),
            as_bytes(self.leaf_baselines.data(), self.leaf_baselines.size() * sizeof(float)),
            as_bytes(self.entries.data(), self.entries.size() * sizeof(Entry)),
            as_bytes(self.gains.data(), self.gains.size() * sizeof(double)),
        )

    cdef int clear(self) except -1 nogil:
        """Forget the last call's trees, but keep their memory."""
        self.nodes.clear()
        self.node_start.assign(<size_t>1, <int64_t>0)
        self.leaf_stops.clear()
        self.leaf_weights.clear()
        self.leaf_baselines.clear()
        self.entries.clear()
        self.segments.clear()
        self.pending.clear()
        self.gains.clear()
        return 0

    cdef int plant(self, int64_t n, const int32_t* order) except -1 nogil:
        """Queue the root of a new tree."""
        cdef int64_t i, start = 0, stop, step
        cdef int32_t label, at = 0
        cdef float weight
        cdef double root_total = 0
        cdef Segment segment
        self.first_node, self.first_leaf = self.nodes.size(), self.leaf_stops.size()
        self.gains.resize(self.gains.size() + self.n_features)
        self.rows.resize(n)
        self.left_rows.resize(n + LANES)
        self.right_rows.resize(n + LANES)
        self.root_weight, self.unweighted = 0, True
        for label in range(self.strata.shape[0]):
            stop, step = self.strata[label, 0], self.strata[label, 1]
            segment = Segment(at, at, label, 0)
            while start < stop:
                i = start + (random_below(&self.random, step) if step > 1 else 0)
                start += step
                if i < stop and self.weights[order[i]] > 0:
                    self.rows[at], weight = order[i], self.weights[order[i]]
                    at += 1
                    self.unweighted &= weight == 1
                    segment.weight += weight
                    self.root_weight += weight
                    if self.targets:
                        root_total += <double>weight * self.targets[order[i]]
            start, segment.stop = stop, at
            if segment.stop > segment.start:
                self.segments.push_back(segment)
        self.pending.push_back(Pending(self.segments.size(), 0, -1, 0, root_total, self.min_split))
        return 0

    cdef int step(self) except -1 nogil:
        """Take the last pending node, and either split it and queue its children, or close it."""
        cdef Pending job = self.pending.back()
        cdef size_t below = self.segments.size() - job.n_segments
        cdef Members node
        cdef Split split
        cdef Pending left, right
        cdef int32_t c, link
        self.pending.pop_back()
        node.data, node.stride = self.data, self.stride
        node.rows = self.rows.data()
        node.weights, node.unweighted = self.weights, self.unweighted
        node.segments = &self.segments[below]
        node.n_segments = job.n_segments
        node.start = node.segments[0].start
        node.stop = self.segments.back().stop
        node.weight = 0
        for c in range(node.n_segments):
            node.weight += node.segments[c].weight
        node.targets = self.targets
        if node.targets:
            node.mean = job.total / node.weight

        if (
            node.stop - node.start >= job.min_split
            and is_mixed(&node)
            and job.depth < self.max_depth
            and self.divide(&node, job.depth, &split)
        ):
            link = self.nodes.size() - self.first_node
            self.nodes.push_back(split.node)
            self.segments.resize(below)
            left = Pending(0, job.depth + 1, link, 0, self.left_total, job.min_split)
            right = Pending(0, job.depth + 1, link, 1, job.total - self.left_total, job.min_split)
            if self.parts_a_segment and 2 * weight_of(self.left_segments) < node.weight:
                left.min_split = self.min_split_in_segments
            elif self.parts_a_segment:
                right.min_split = self.min_split_in_segments
            self.queue(self.right_segments, right)
            self.queue(self.left_segments, left)
        else:
            link = ~<int32_t>(self.leaf_stops.size() - self.first_leaf)
            self.close(&node)
            self.segments.resize(below)
        if job.depth and job.side:
            self.nodes[self.first_node + job.parent].right = link
        elif job.depth:
            self.nodes[self.first_node + job.parent].left = link
        return 0

    cdef int close(self, const Members* node) except -1 nogil:
        """Make the node a leaf."""
        cdef const Segment* segment
        cdef int32_t c
        if node.targets:
            # Afresh, since the totals that came down the tree have gathered some rounding.
            self.entries.push_back(Entry(0, mean_of(node, node.targets)))
        else:
            for c in range(node.n_segments):
                segment = &node.segments[c]
                self.entries.push_back(Entry(segment.label, segment.weight / node.weight))
        self.leaf_stops.push_back(self.entries.size())
        self.leaf_weights.push_back(node.weight)
        self.leaf_baselines.push_back(mean_of(node, self.baselines) if self.baselines else 0)
        return 0

    cdef int queue(self, const vector[Segment]& segments, Pending job) except -1 nogil:
        """Push a child and its classes' segments. A stack makes the growth depth first."""
        cdef size_t i
        for i in range(segments.size()):
            self.segments.push_back(segments[i])
        job.n_segments = segments.size()
        self.pending.push_back(job)
        return 0

    cdef int divide(self, const Members* node, int32_t depth, Split* split) except -1 nogil:
        """Find a split, and move the rows to its sides; 0 if there is none."""
        cdef double share = node.weight / self.root_weight
        self.parts_a_segment = False
        if (
            share <= 0.5  # so that some nodes are scored, however few the rows
            and self.is_small(node)
            and self.rules.quickly(node, &self.random, split)
            and self.partition(node, split.node)
        ):
            self.credit(node, split, self.scorer.target_variance)
            return 1

        cdef Members scored = node[0]
        cdef Segment halves[2]
        if node.targets:
            relabel(&scored, halves)
        cdef bint draws = not self.scorer.nominates or (
            depth < DRAWN_LEVELS and self.recorder is not None
        )
        self.scorer.score(&scored, draws, &self.random)
        self.rules.rank()
        # A small segment is parted off first. The node was scored all the same, for Eq. 12.
        cdef bint is_split = False
        if share > 0.5 and depth < <int32_t>self.first_splits.size():
            split.node, split.part_a = self.first_splits[depth], 1
            self.parts_a_segment = is_split = self.partition(node, split.node)
        while not is_split:
            if not self.rules.propose(&scored, &self.random, split):
                return 0
            is_split = self.partition(node, split.node)
        if draws and self.recorder is not None:
            self.recorder.record(self.scorer, self.rules.best, share)
        self.credit(node, split, self.scorer.target_variance)
        return 1

    cdef bint is_small(self, const Members* node) noexcept nogil:
        """Whether the node takes a quick line, and no part in Eq. 12.

        Small nodes are most of a tree, and show little of which pairs matter. Among very many
        candidates, one with fewer rows than the square root of their number would choose by luck.
        """
        cdef int64_t n_rows = node.stop - node.start
        if not self.quick_share or self.scorer.nominates or n_rows > MOST_QUICK_ROWS:
            return False
        if node.weight < self.quick_share * self.root_weight:
            return True
        return n_rows * n_rows < self.scorer.sampler.n_candidates

    cdef int partition(self, const Members* node, Node split) except -1 nogil:
        """Move the rows to their sides, keeping their order; 0 if the split is not allowed."""
        cdef int32_t* left = self.left_rows.data()
        cdef int32_t* right = self.right_rows.data()
        cdef Ground ground = Ground(NULL, node.data, node.stride, self.rules.quadrant)
        cdef Parted starts, ends = Parted(left, right)
        cdef const Segment* segment
        cdef int32_t c
        self.scorer.spend(node.stop - node.start)
        self.left_segments.clear()
        self.right_segments.clear()
        cdef Node asked = split
        cdef const int32_t* rows = node.rows + node.start
        if self.nonzeros is not None:
            self.nonzeros.lay_out(split.a, 0, 2, rows, node.stop - node.start)
            self.nonzeros.lay_out(split.b, 1, 2, rows, node.stop - node.start)
            ground.stride, asked.a, asked.b = 2, 0, 1
        for c in range(node.n_segments):
            segment, starts = &node.segments[c], ends
            ends = self.scorer.kernel.part(
                ground, &asked, node.rows + segment.start, segment.stop - segment.start, starts
            )
            extend(self.left_segments, node, segment.label, starts.left, ends.left)
            extend(self.right_segments, node, segment.label, starts.right, ends.right)
        if self.nonzeros is not None:
            self.nonzeros.wipe(split.a, 0, 2, rows, node.stop - node.start)
            self.nonzeros.wipe(split.b, 1, 2, rows, node.stop - node.start)
        cdef int32_t n_left = ends.left - left, n_right = ends.right - right
        if min(n_left, n_right) < self.rules.min_leaf:
            return 0
        if node.targets and n_left <= n_right:
            self.left_total = total(node, left, n_left, node.targets)
        elif node.targets:
            self.left_total = node.mean * node.weight - total(node, right, n_right, node.targets)
        if not self.rules.signs.empty() and rising_side(
            &split, self.rules.signs.data()
        ) * self.left_excess(node) > 0:
            return 0
        memcpy(&self.rows[node.start], left, n_left * sizeof(int32_t))
        memcpy(&self.rows[node.start + n_left], right, n_right * sizeof(int32_t))
        shift(self.left_segments, node.start)
        shift(self.right_segments, node.start + n_left)
        return 1

    cdef double left_excess(self, const Members* node) noexcept nogil:
        """The proposed left side's weighted distance from the node's mean. Classes are 0 and 1."""
        cdef const Segment* last = &self.left_segments.back()
        cdef const Segment* later = &node.segments[node.n_segments - 1]
        cdef double weight = weight_of(self.left_segments)
        if node.targets:
            return self.left_total - weight * node.mean
        return last.weight * (last.label == later.label) - weight * later.weight / node.weight

    cdef void credit(self, const Members* node, const Split* split, double variance) noexcept nogil:
        """Share the split's fall in impurity between its features. `variance` is a number's."""
        cdef double gain, left, per_row, beyond
        cdef double* gains = &self.gains[self.gains.size() - self.n_features]
        if node.targets:
            left, gain = weight_of(self.left_segments), self.left_excess(node)
            gain *= gain * node.weight / (left * max(node.weight - left, 1e-9 * left))
            per_row = variance
        else:
            per_row = purity(node.segments, node.n_segments)
            gain = purity(self.left_segments.data(), self.left_segments.size())
            gain += purity(self.right_segments.data(), self.right_segments.size())
            gain = max(gain - per_row, 0.0)
            per_row = 1 - per_row / node.weight
        if self.discounts_chance and gain > 0:
            beyond = gain / (gain + GAIN_BY_CHANCE * per_row)
            gain *= beyond * beyond
        gains[split.node.a] += gain * split.part_a
        gains[split.node.b] += gain * (1 - split.part_a)
