// Packing unrelated pairs into one block, over a type `V` of 8 floats.

void gather(const float* const* rows, int32_t n_rows, const int32_t* columns, int32_t n_columns,
            float* out) {
    for (int first = 0; first < n_columns; first += LANES) {
        int32_t at[LANES];
        for (int k = 0; k < LANES; k++) at[k] = columns[first + k];
        for (int64_t i = 0; i < n_rows; i++) pick(rows[i], at).store(out + 2 * LANES * i + first);
    }
}
