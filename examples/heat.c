/* Heat conduction on a 2-D grid with ghost cells, compressed in situ.
 *
 *     cc heat.c $(tcompress config --cflags --libs) -o heat && ./heat 100
 *
 * Run it again with more steps, or after it was killed, and it restarts from its last checkpoint.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <tcompress.h>

enum { NY = 60, NX = 80, CHECKPOINT_EVERY = 20 };
static const int64_t shape[] = {NY, NX}, origin[] = {0, 0};
static double u[NY + 2][NX + 2], next[NY + 2][NX + 2];

static void check(int status) {
    if (status == 0) return;
    fprintf(stderr, "heat: %s\n", tcz_error());
    exit(EXIT_FAILURE);
}

/* Take one explicit step on a periodic grid. */
static void advance(void) {
    for (int y = 1; y <= NY; y++) u[y][0] = u[y][NX], u[y][NX + 1] = u[y][1];
    for (int x = 1; x <= NX; x++) u[0][x] = u[NY][x], u[NY + 1][x] = u[1][x];
    for (int y = 1; y <= NY; y++)
        for (int x = 1; x <= NX; x++)
            next[y][x] = u[y][x] + 0.2 * (u[y - 1][x] + u[y + 1][x] + u[y][x - 1] + u[y][x + 1] - 4 * u[y][x]);
    memcpy(u, next, sizeof u);
}

/* The checkpoint keeps every bit, and replaces the one before only once it is whole. */
static void save_checkpoint(int64_t step) {
    tcz_file *file = tcz_create("checkpoint.tcz", "overwrite=true");
    check(tcz_set_attr(file, "step", TCZ_INT64, 1, &step));
    check(tcz_write(file, "u", TCZ_FLOAT64, 2, shape, u, "lossless=true, ghosts=1"));
    check(tcz_close(file));
}

/* Fill u, and return its step. */
static int64_t start(void) {
    int64_t step = 0;
    FILE *exists = fopen("checkpoint.tcz", "rb");
    if (!exists) {
        for (int y = 0; y < NY; y++)
            for (int x = 0; x < NX; x++)
                u[y + 1][x + 1] = 280 + 60 / (1 + ((y - 25) * (y - 25) + (x - y) * (x - y)) / 90.0);
        return step;
    }
    fclose(exists);
    tcz_file *file = tcz_open("checkpoint.tcz", NULL);
    check(tcz_get_attr(file, NULL, "step", TCZ_INT64, 1, &step));
    check(tcz_read(file, "u", TCZ_FLOAT64, 2, origin, shape, u, "ghosts=1"));
    check(tcz_close(file));
    return step;
}

int main(int count, char **arguments) {
    int64_t steps = count > 1 ? atoll(arguments[1]) : 40, first = start();

    tcz_file *file = tcz_create("heat.tcz", "append=true");
    check(tcz_set_attr_text(file, "title", "heat conduction"));
    tcz_stream *T = tcz_stream_open(file, "T", TCZ_FLOAT64, 2, shape,
                                    "abs_error=0.01, ghosts=1, dims=['time', 'y', 'x'], attrs={units='K'}");
    check(tcz_truncate(T, first)); /* steps after the checkpoint are about to be computed again */
    for (int64_t step = first; step < steps; step++) {
        check(tcz_append(T, u));
        advance();
        if ((step + 1) % CHECKPOINT_EVERY == 0) {
            check(tcz_flush(file)); /* first, so that the file never lags behind the checkpoint */
            save_checkpoint(step + 1);
        }
    }
    printf("started at step %lld; heat.tcz has %lld steps\n", (long long)first, (long long)tcz_length(T));
    check(tcz_close(file));
    return EXIT_SUCCESS;
}
