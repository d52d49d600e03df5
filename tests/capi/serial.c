/* Scenarios for test_c.py, by name. */
#define _GNU_SOURCE
#include <errno.h>
#include <fenv.h>
#include <math.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "checks.h"

enum { STEPS = 12, NY = 20, NX = 30 };
static const int64_t shape[] = {NY, NX};
static double plain[NY][NX], padded[NY + 3][NX + 4];
static struct { char flag; double value; } cells[NY][NX];

static void fill(int step) {
    for (int y = 0; y < NY; y++)
        for (int x = 0; x < NX; x++)
            plain[y][x] = padded[y + 1][x + 2] = cells[y][x].value = (x * x + 3 * y * (step + x)) / 64.0;
}

static void writing(void) {
    OK(mkdir("inner", 0700));
    tcz_file *file = tcz_create("run.tcz", NULL);
    OK(chdir("inner"));
    OK(tcz_close(tcz_create("empty.tcz", "")));
    OK(chdir(".."));
    const char *ghosts = "abs_error=0.01, ghosts=[[1, 2], 2]";
    tcz_stream *dense = tcz_stream_open(file, "dense", TCZ_FLOAT64, 2, shape, "abs_error=0.01, attrs={units='K'}");
    tcz_stream *ghosted = tcz_stream_open(file, "ghosted", TCZ_FLOAT64, 2, shape, ghosts);
    tcz_stream *strided = tcz_stream_open(file, "strided", TCZ_FLOAT64, 2, shape, "abs_error=0.01");
    tcz_stream *narrow = tcz_stream_open(file, "narrow", TCZ_FLOAT64, 2, shape, "abs_error=0.01, dtype='f4'");
    tcz_stream *clock = tcz_stream_open(file, "clock", TCZ_INT32, 0, NULL, "lossless=true");
    for (int step = 0; step < STEPS; step++) {
        fill(step);
        OK(tcz_append(dense, plain) || tcz_append(ghosted, padded) || tcz_append(clock, &step));
        OK(tcz_append(narrow, plain));
        OK(step == 5 ? tcz_append(strided, plain)
                     : tcz_append_strided(strided, &cells[0][0].value, AXES(sizeof cells[0], sizeof cells[0][0])));
    }
    plain[3][4] = 1e300;
    REFUSED(tcz_append(narrow, plain), "cannot hold");
    CHECK(tcz_length(narrow) == STEPS && tcz_length(dense) == STEPS);
    OK(tcz_truncate(clock, 7));
    OK(tcz_write(file, "last", TCZ_FLOAT64, 2, shape, padded, "lossless=true, ghosts=[[1, 2], 2], chunks=[8, 16]"));
    OK(tcz_write(file, "scalar", TCZ_FLOAT64, 0, NULL, &plain[3][4], "lossless=true"));
    OK(tcz_write(file, "nothing", TCZ_FLOAT32, 2, AXES(0, 3), NULL, "lossless=true"));
    OK(tcz_set_attr(file, "cells", TCZ_INT64, 2, shape) || tcz_set_attr_text(file, "title", "it's \"h\xc3\xb6t\""));
    OK(tcz_close(file));
}

static void reading(void) {
    int64_t lengths[3];
    char text[16];
    tcz_file *file = tcz_open("run.tcz", "workers=1");
    CHECK(tcz_shape(file, "dense", 3, lengths) == 3 && lengths[0] == STEPS && lengths[2] == NX);
    REFUSED(tcz_shape(file, "dense", 2, lengths), "room for only 2");
    float box[4][5] = {{0}};
    OK(tcz_read(file, "dense", TCZ_FLOAT32, 3, AXES(4, 7, 9), AXES(1, 2, 3), box, "ghosts=[0, 1, 1]"));
    fill(4);
    for (int y = 0; y < 4; y++)
        for (int x = 0; x < 5; x++) CHECK(y % 3 && x % 4 ? fabs(box[y][x] - plain[6 + y][8 + x]) < 0.0101 : !box[y][x]);
    REFUSED(tcz_read(file, "dense", TCZ_FLOAT32, 3, AXES(STEPS, 0, 0), AXES(1, 2, 3), box, NULL), "do not lie in");
    REFUSED(tcz_read(file, "dense", TCZ_FLOAT32, 2, AXES(0, 0), AXES(2, 3), box, NULL), "need 3 numbers");
    REFUSED(tcz_read(file, "last", TCZ_INT32, 2, AXES(0, 0), AXES(2, 3), box, NULL), "int32 cannot hold");
    REFUSED(tcz_read(file, "scalar", TCZ_FLOAT32, 0, NULL, NULL, box, NULL), "float32 cannot hold");
    REFUSED(tcz_read(file, "T", TCZ_FLOAT32, 0, NULL, NULL, box, NULL), "no variable 'T'");
    int32_t cell_counts[2];
    CHECK(tcz_get_attr(file, NULL, "cells", TCZ_INT32, 2, cell_counts) == 0 && cell_counts[1] == NX);
    REFUSED(tcz_get_attr(file, NULL, "cells", TCZ_INT32, 1, cell_counts), "has 2 values");
    CHECK(tcz_get_attr_text(file, "dense", "units", text, sizeof text) == 0 && strcmp(text, "K") == 0);
    REFUSED(tcz_get_attr_text(file, NULL, "title", text, 11), "room for 12 bytes");
    REFUSED(tcz_flush(file), "can only be read");
    OK(tcz_close(file));
}

static void mistakes(void) {
    NOT_MADE(tcz_create("run.tcz", NULL), "overwrite=true");
    REFUSED(tcz_append(tcz_stream_open(NULL, "T", TCZ_FLOAT64, 2, shape, NULL), plain), "overwrite=true");
    NOT_MADE(tcz_create("no/folder.tcz", NULL), "no");
    NOT_MADE(tcz_create(NULL, NULL), "the path is empty");
    NOT_MADE(tcz_create("a.tcz", "apend=true"), "unknown argument apend");
    NOT_MADE(tcz_create("a.tcz", "overwrite='no'"), "true or false");
    NOT_MADE(tcz_open("absent.tcz", NULL), "absent.tcz");
    tcz_file *file = tcz_create("run.tcz", "append=true");
    NOT_MADE(tcz_create("run.tcz", "append=true"), "another writer");
    NOT_MADE(tcz_stream_open(file, "T", TCZ_FLOAT64, 2, shape, "abs_eror=1"), "did you mean abs_error");
    NOT_MADE(tcz_stream_open(file, "T", TCZ_FLOAT64, 2, shape, "abs_error=0,01"), "cannot read the options");
    NOT_MADE(tcz_stream_open(file, "T", TCZ_FLOAT64, 2, shape, "abs_error=1, ghosts=[1]"), "2 widths");
    NOT_MADE(tcz_stream_open(file, "T", TCZ_FLOAT64, 2, shape, "abs_error=1, attrs='K'"), "attrs={units='K'}");
    REFUSED(tcz_set_attr_text(file, "units", "\260C"), "UTF-8");
    NOT_MADE(tcz_stream_open(file, "T", 0, 2, shape, "abs_error=1"), "not a tcz_type");
    NOT_MADE(tcz_stream_open(file, "T", TCZ_FLOAT64, -1, shape, "abs_error=1"), "number of axes");
    NOT_MADE(tcz_stream_open(file, "T", TCZ_FLOAT64, 2, NULL, "abs_error=1"), "shape is missing");
    NOT_MADE(tcz_stream_open(file, "T", TCZ_FLOAT64, 2, AXES(3, -1), "abs_error=1"), "from 0 on");
    NOT_MADE(tcz_stream_open(file, "dense", TCZ_FLOAT64, 2, shape, "abs_error=1"), "cannot go on");
    REFUSED(tcz_write_region(file, "T", TCZ_FLOAT64, 2, shape, AXES(0, 0), AXES(1, 1), plain, NULL), "tcz_create_mpi");
    tcz_stream *clock = tcz_stream_open(file, "clock", TCZ_INT32, 0, NULL, "lossless=true");
    REFUSED(tcz_append(clock, NULL), "NULL");
    REFUSED(tcz_truncate(clock, 8), "has 7 steps");
    OK(tcz_close(file));
    REFUSED(tcz_close(file), "it was closed");
    REFUSED(tcz_append(clock, plain), "it was closed");
    OK(tcz_abort(tcz_create("run.tcz", "overwrite=true")));
}

static void *append_counts(void *name) {
    tcz_file *file = tcz_create(name, NULL);
    tcz_stream *stream = tcz_stream_open(file, "n", TCZ_INT32, 0, NULL, "lossless=true");
    for (int step = 0; step < 300; step++) OK(tcz_append(stream, &step));
    OK(tcz_close(file));
    return NULL;
}

static void threads(void) {
    pthread_t other;
    OK(pthread_create(&other, NULL, append_counts, "other.tcz"));
    append_counts("main.tcz");
    OK(pthread_join(other, NULL));
}

static void describe_process(char *text) {
    char line[256];
    FILE *status = fopen("/proc/self/status", "r");
    for (*text = 0; fgets(line, sizeof line, status);)
        if (strstr(line, "SigBlk") || strstr(line, "SigIgn") || strstr(line, "SigCgt") || strstr(line, "Threads"))
            strcat(text, line);
    fclose(status);
}

static volatile sig_atomic_t signals[NSIG];
static void count_signal(int number) { signals[number]++; }

/* It ends without closing its file. */
static void undisturbed(void) {
    CHECK(getpgrp() == getpid()); /* it signals its group */
    int watched[] = {SIGCHLD, SIGTERM, SIGINT, SIGUSR1};
    for (int i = 0; i < 4; i++) sigaction(watched[i], &(struct sigaction){.sa_handler = count_signal}, NULL);
    char before[1024], after[1024];
    describe_process(before);
    fill(0);
    memcpy(&plain[1][1], &(uint64_t){0x7ff4000000000000}, 8); /* a signalling NaN */
    feclearexcept(FE_ALL_EXCEPT);
    feenableexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW);
    int traps = fegetexcept();
    tcz_file *file = tcz_create("run.tcz", NULL);
    tcz_stream *T = tcz_stream_open(file, "T", TCZ_FLOAT64, 2, shape, "abs_error=0.01");
    for (int i = 1; i < 4; i++) OK(tcz_append(T, plain) || kill(0, watched[i]));
    OK(tcz_flush(file));
    describe_process(after);
    CHECK(strcmp(before, after) == 0 && fegetexcept() == traps && !fetestexcept(FE_ALL_EXCEPT));
    CHECK(!signals[SIGCHLD] && signals[SIGTERM] == 1 && wait(NULL) == -1 && errno == ECHILD);
    OK(tcz_append(T, plain));
    if (fork() == 0) {
        REFUSED(tcz_append(T, plain), "parent process");
        OK(tcz_close(tcz_create("child.tcz", NULL)));
        OK(tcz_set_attr_text(tcz_create("child.tcz", "overwrite=true"), "half", "written"));
        OK(tcz_set_attr_text(tcz_create("unclosed.tcz", NULL), "title", "kept"));
        exit(0);
    }
    int status;
    while (wait(&status) < 0) continue;
    OK(status || tcz_append(T, plain));
}

/* Its child outlives it, until standard input closes. */
static void killed(void) {
    tcz_stream *T = tcz_stream_open(tcz_create("run.tcz", NULL), "T", TCZ_FLOAT64, 2, shape, "abs_error=0.01");
    tcz_file *unfinished = tcz_create("unfinished.tcz", NULL);
    OK(tcz_set_attr_text(unfinished, "title", ""));
    if (fork() == 0) _exit(getchar());
    for (int step = 0; step < STEPS; step++) fill(step), OK(tcz_append(T, plain));
    raise(SIGKILL);
}

static void restarted(void) {
    tcz_file *file = tcz_create("run.tcz", "append=true");
    CHECK(tcz_length(tcz_stream_open(file, "T", TCZ_FLOAT64, 2, shape, "abs_error=0.01")) == STEPS);
    OK(tcz_close(file));
}

static void helper_killed(void) {
    mark_helper();
    tcz_file *file = tcz_create("run.tcz", NULL);
    tcz_stream *T = tcz_stream_open(file, "T", TCZ_INT64, 0, NULL, "lossless=true");
    OK(tcz_append(T, shape) || tcz_flush(file) || tcz_append(T, shape));
    kill_helper();
    REFUSED(tcz_flush(file), "helper process has ended");
    tcz_file *again = tcz_create("run.tcz", "append=true");
    REFUSED(tcz_append(T, shape), "helper process has ended");
    REFUSED(tcz_close(file), "helper process has ended");
    CHECK(tcz_length(tcz_stream_open(again, "T", TCZ_INT64, 0, NULL, "lossless=true")) == 1);
    OK(tcz_close(again));
}

static volatile sig_atomic_t was_refused;
static void call_from_handler(int number) {
    was_refused |= number == SIGALRM && tcz_flush(NULL) == -1 && strstr(tcz_error(), "signal handler");
}

static void interrupted(void) {
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = call_from_handler}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 2000}, {0, 2000}}, NULL);
    tcz_file *file = tcz_create("interrupted.tcz", NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 0}}, NULL);
    CHECK(was_refused && tcz_close(file) == 0);
}

static void disk_full(void) {
    OK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 21, 1 << 21}));
    static int32_t noise[1 << 15];
    tcz_file *file = tcz_create("run.tcz", NULL);
    tcz_stream *T = tcz_stream_open(file, "T", TCZ_INT32, 1, AXES(1 << 15), "lossless=true, chunks=[1, 32768]");
    OK(tcz_append(T, noise) || tcz_flush(file));
    for (int step = 0, status = 0; !status; step++) {
        CHECK(step < 100000);
        for (int i = 0; i < 1 << 15; i++) noise[i] = rand();
        status = tcz_append(T, noise);
    }
    REFUSED(tcz_append(T, noise), "too large");
    REFUSED(tcz_close(file), "too large");
}

int main(int count, char **names) {
#define SCENARIO(name) if (strcmp(names[i], #name) == 0) name();
    for (int i = 1; i < count; i++) {
        SCENARIO(writing) SCENARIO(reading) SCENARIO(mistakes) SCENARIO(threads) SCENARIO(undisturbed)
        SCENARIO(killed) SCENARIO(restarted) SCENARIO(helper_killed) SCENARIO(interrupted) SCENARIO(disk_full)
    }
}
