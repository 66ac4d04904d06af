// Summing chosen rows of a table of whole numbers, over a type `V` of 8 floats. The caller keeps
// every sum under 2^24, so that they are exact.

// Add the listed rows, of WIDTH vectors each, to `out`.
template <int WIDTH>
void sum_rows_of(const float* table, const uint16_t* rows, int32_t n_rows, double* out) {
    struct Sum {
        V value{0.f};
    } sums[WIDTH];
    for (int32_t i = 0; i < n_rows; i++)
        for (int k = 0; k < WIDTH; k++)
            sums[k].value += load(table + (rows[i] * WIDTH + k) * LANES);
    float lanes[WIDTH * LANES];
    for (int k = 0; k < WIDTH; k++) sums[k].value.store(lanes + k * LANES);
    for (int k = 0; k < WIDTH * LANES; k++) out[k] += lanes[k];
}

// `width` counts vectors: 2 or 3 kinds of sum, for each of 1 to 4 bins.
void sum_rows(const float* table, int32_t width, const uint16_t* rows, int32_t n_rows,
              double* out) {
    switch (width) {
        case 2:
            return sum_rows_of<2>(table, rows, n_rows, out);
        case 3:
            return sum_rows_of<3>(table, rows, n_rows, out);
        case 4:
            return sum_rows_of<4>(table, rows, n_rows, out);
        case 6:
            return sum_rows_of<6>(table, rows, n_rows, out);
        case 8:
            return sum_rows_of<8>(table, rows, n_rows, out);
        case 9:
            return sum_rows_of<9>(table, rows, n_rows, out);
        case 12:
            return sum_rows_of<12>(table, rows, n_rows, out);
    }
}
