// Sort masks to the two sides of a line, over a type `V` of 8 floats. A mask's values lie side by
// side in each column, so it passes a node in about the time that one scattered row takes.

Sides part_masks(const Node* node, const float* a, const float* b, const RowMask* masks, int32_t n,
                  Sides to) {
    const V point_a(node->point_a), point_b(node->point_b);
    const V normal_a(node->normal_a), normal_b(node->normal_b);
    for (int32_t i = 0; i < n; i++) {
        const RowMask mask = masks[i];
        uint32_t right = 0;
        for (int k = 0; k < MASK_ROWS; k += LANES) {
            const V in_a = load(a + mask.first + k) - point_a;
            const V in_b = load(b + mask.first + k) - point_b;
            right |= are_positive(normal_a * in_a + normal_b * in_b) << k;
        }
        const uint32_t left = mask.members & ~right;
        right &= mask.members;
        *to.left = {mask.first, left}, *to.right = {mask.first, right};
        to.left += left != 0, to.right += right != 0;
        to.n_right += count_bits(right);
    }
    return to;
}
