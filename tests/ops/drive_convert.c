/* Converts a row from standard input to standard output: `decode|encode TYPE N_VALUES`. */
#include "ops/convert.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv) {
    enum dtype type;
    if (argc != 4 || !dtype_parse(argv[2], &type))
        return 2;
    size_t n_values = strtoul(argv[3], NULL, 10), n_bytes = dtype_row_bytes(type, n_values);
    float *values = malloc(n_values * sizeof *values);
    void *row = malloc(n_bytes);
    bool is_done = values && row;
    if (strcmp(argv[1], "decode") == 0) {
        is_done = is_done && fread(row, n_bytes, 1, stdin);
        if (is_done)
            convert_to_f32(type, row, n_values, values);
        is_done = is_done && fwrite(values, n_values * sizeof *values, 1, stdout);
    } else {
        is_done = is_done && fread(values, n_values * sizeof *values, 1, stdin);
        if (is_done)
            convert_from_f32(type, values, n_values, row);
        is_done = is_done && fwrite(row, n_bytes, 1, stdout);
    }
    free(values);
    free(row);
    return !is_done;
}
