// Sums by pair and output, for the few pairs that one row meets.
#pragma once
#include <algorithm>
#include <cstdint>
#include <vector>

namespace crf {

class PairSums {
    std::vector<int32_t> places = std::vector<int32_t>(256, -1);

    // The key's entry in the hash table, by linear probing; -1 if it is new.
    int32_t& place(int64_t key) {
        size_t at = uint64_t(key) * 0x9E3779B97F4A7C15 >> 32;
        while (places[at &= places.size() - 1] >= 0 && keys[places[at]] != key) at++;
        return places[at];
    }

   public:
    int64_t n_players = 0, n_outputs = 0;
    std::vector<int64_t> keys;
    std::vector<double> values;

    void clear() { std::fill(places.begin(), places.end(), -1), keys.clear(), values.clear(); }

    // The pair's sum for each output, which starts at 0 on first use.
    static double* at(void* sums, int32_t a, int32_t b) {
        PairSums& self = *static_cast<PairSums*>(sums);
        const int64_t key = std::min(a, b) * self.n_players + std::max(a, b);
        int32_t found = self.place(key);
        if (found < 0) {
            found = self.place(key) = int32_t(self.keys.size());
            self.keys.push_back(key), self.values.resize(self.values.size() + self.n_outputs);
            if (2 * self.keys.size() > self.places.size()) {
                self.places.assign(4 * self.places.size(), -1);
                for (size_t k = 0; k < self.keys.size(); k++) self.place(self.keys[k]) = int32_t(k);
            }
        }
        return &self.values[found * self.n_outputs];
    }
};

}  // namespace crf
