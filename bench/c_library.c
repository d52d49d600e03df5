/* For c_library.py: a.out FILES OPTIONS ITEM_SIZE STEPS LENGTH... appends series.raw, and prints its seconds. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include <tcompress.h>

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

int main(int count, char **words) {
    int64_t shape[TCZ_MAX_RANK], rank = count - 5, item_size = atoi(words[3]), steps = atoi(words[4]), size = item_size;
    for (int axis = 0; axis < rank; axis++) size *= shape[axis] = atoi(words[5 + axis]);
    char *series = malloc(steps * size);
    if (fread(series, size, steps, fopen("series.raw", "rb")) != (size_t)steps) return EXIT_FAILURE;
    for (int turn = 0; turn < atoi(words[1]); turn++) {
        double began = now(), appending = 0;
        tcz_file *file = tcz_create("c.tcz", "overwrite=true");
        tcz_type type = item_size == 4 ? TCZ_FLOAT32 : TCZ_FLOAT64;
        tcz_stream *stream = tcz_stream_open(file, "u", type, rank, shape, words[2]);
        int status = 0;
        for (int step = 0; step < steps; step++) {
            double before = now();
            status |= tcz_append(stream, series + step * size);
            appending += now() - before;
        }
        if (status || tcz_close(file)) return fprintf(stderr, "%s\n", tcz_error()), EXIT_FAILURE;
        printf("%f %f\n", now() - began, appending);
    }
}
