/* For test_ranks.py, on three ranks: the last two write a file through a communicator of their own, and then all. */
#define _GNU_SOURCE
#include <tcompress_mpi.h>

#include "checks.h"

enum { NY = 400, NX = 300 };
static const int64_t shape[] = {NY, NX};

static void on_a_part_of_the_ranks(MPI_Comm comm, int rank) {
    /* Noise, so that a rank's chunk is longer than one message. */
    static uint32_t noise[NY][NX];
    for (uint32_t i = 0; i < NY * NX; i++) noise[i / NX][i % NX] = (i * i * 2654435761u) ^ (i * i * i * 40503u >> 7);
    const int64_t *start = AXES(rank ? 10 : 0, 0), *count = AXES(rank ? NY - 10 : 10, NX);
    tcz_file *file = tcz_create_mpi("part.tcz", comm, NULL);
    OK(tcz_write_region(file, "noise", TCZ_UINT32, 2, shape, start, count, noise[start[0]], "lossless=true"));
    OK(tcz_write(file, "whole", TCZ_INT64, 1, AXES(2), rank ? NULL : shape, "lossless=true"));
    OK(tcz_write(file, "scalar", TCZ_INT32, 0, NULL, &rank, "lossless=true"));
    tcz_stream *clock = tcz_stream_open(file, "clock", TCZ_INT32, 0, NULL, "lossless=true");
    for (int step = 0; step < 3; step++) OK(tcz_append(clock, rank ? NULL : &step));
    CHECK(tcz_truncate(clock, 2) == 0 && tcz_length(clock) == 2 && tcz_append(clock, &rank) == 0);
    OK(tcz_set_attr(file, "rank", TCZ_INT32, 1, &rank) || tcz_close(file));
}

static void on_all_ranks(int rank) {
    NOT_MADE(tcz_create_mpi("all.tcz", MPI_COMM_WORLD, rank == 1 ? "oops" : NULL), "cannot read the options");
    NOT_MADE(tcz_create_mpi("no/all.tcz", MPI_COMM_WORLD, NULL), "no");
    tcz_file *file = tcz_create_mpi("all.tcz", MPI_COMM_WORLD, NULL);
    const int64_t *count = AXES(rank == 1 ? 0 : 1), *start = AXES(rank / 2);
    NOT_MADE(tcz_stream_open_region(file, "v", TCZ_INT32, 1, AXES(3), start, count, "lossless=true"), "do not cover");
    NOT_MADE(tcz_stream_open_region(file, "v", TCZ_INT32, 1, AXES(1), start, count, "lossless=true"), "do not lie in");
    tcz_stream *v = tcz_stream_open_region(file, "v", TCZ_INT32, 1, AXES(2), start, count, "lossless=true");
    OK(tcz_append(v, rank == 1 ? NULL : &rank));
    REFUSED(tcz_append(v, rank == 2 ? NULL : &rank), "NULL");
    REFUSED(rank ? tcz_append(v, &rank) : tcz_flush(file), "different calls");
    OK(tcz_append(v, &rank) || tcz_flush(file) || tcz_append(v, &rank));
    if (rank == 2) kill_helper();
    REFUSED(tcz_flush(file), "helper process");
    REFUSED(tcz_append(v, &rank), "helper process");
    REFUSED(tcz_close(file), "helper process");
}

int main(void) {
    int rank;
    MPI_Comm part;
    mark_helper();
    NOT_MADE(tcz_create_mpi("early.tcz", MPI_COMM_WORLD, NULL), "MPI is not running");
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_split(MPI_COMM_WORLD, rank ? 0 : MPI_UNDEFINED, rank, &part);
    if (rank) on_a_part_of_the_ranks(part, rank - 1);
    else NOT_MADE(tcz_create_mpi("part.tcz", part, NULL), "communicator is null");
    on_all_ranks(rank);
    tcz_file *late = tcz_create_mpi("late.tcz", MPI_COMM_WORLD, NULL);
    MPI_Finalize();
    REFUSED(tcz_close(late), "finalised");
}
