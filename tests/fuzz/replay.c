/* fuzz_replay TARGET WORK FILE...: runs the files through a target, without libFuzzer. It prints
 * each name first, and then whether the target accepted the file. */
#include "fuzz/fuzz.h"

#include "base/file.h"

#include <stdio.h>

int main(int argc, char **argv) {
    require(argc >= 3);
    fuzz_fn *target = fuzz_begin(argv[1], argv[2]);
    for (int i = 3; i < argc; i++) {
        isotile_error err;
        struct buf input = {0};
        require_ok(file_read_all(argv[i], &input, &err));
        printf("%s ", argv[i]);
        fflush(stdout);
        fuzz_n_accepted = 0;
        fuzz_last_refusal = (isotile_error){0};
        fuzz_run(target, input.data, input.size);
        if (fuzz_n_accepted)
            puts("accepted");
        else
            printf("refused: %s\n", fuzz_last_refusal.message);
        buf_free(&input);
    }
    return 0;
}
