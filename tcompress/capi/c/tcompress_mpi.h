/* One tcompress file for all ranks of a communicator.
 *
 *     mpicc solver.c $(tcompress config --cflags --libs)
 *
 * This header is compiled with the solver, so it works with whichever MPI that uses.
 */
#ifndef TCOMPRESS_MPI_H
#define TCOMPRESS_MPI_H

#include <mpi.h>

#include "tcompress.h"

static inline int tcz_mpi_is_running(void) {
    int has_started, has_ended;
    MPI_Initialized(&has_started);
    MPI_Finalized(&has_ended);
    return has_started && !has_ended;
}

static inline int tcz_mpi_operate(int handle, int operation, void *data, int count, int peer) {
    if (!tcz_mpi_is_running()) return MPI_ERR_COMM;
    MPI_Comm comm = MPI_Comm_f2c(handle);
    switch (operation) {
    case TCZ_MPI_MAX: return MPI_Allreduce(MPI_IN_PLACE, data, count, MPI_INT64_T, MPI_MAX, comm);
    case TCZ_MPI_BROADCAST: return MPI_Bcast(data, count, MPI_BYTE, peer, comm);
    case TCZ_MPI_SEND: return MPI_Ssend(data, count, MPI_BYTE, peer, 0, comm);
    case TCZ_MPI_RECEIVE: return MPI_Recv(data, count, MPI_BYTE, peer, 0, comm, MPI_STATUS_IGNORE);
    default: return MPI_Comm_free(&comm);
    }
}

/* Like tcz_create. All ranks then make the same calls in the same order, except those that read, tcz_length and
 * those for attributes, of which rank 0's are stored. A call that fails on one rank fails on all. */
static inline tcz_file *tcz_create_mpi(const char *path, MPI_Comm comm, const char *options) {
    tcz_team team = {0, 0, 0, tcz_mpi_operate};
    MPI_Comm own;
    if (tcz_mpi_is_running() && comm != MPI_COMM_NULL && MPI_Comm_dup(comm, &own) == MPI_SUCCESS) {
        MPI_Comm_set_errhandler(own, MPI_ERRORS_RETURN);
        MPI_Comm_rank(own, &team.rank);
        MPI_Comm_size(own, &team.size);
        team.comm = MPI_Comm_c2f(own);
    }
    return tcz_create_shared(path, &team, options);
}

#endif
