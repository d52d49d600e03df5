/* The HDF5 filter from C, with parallel HDF5. Each run adds a step to steps.h5, on any number of ranks.
 *
 *     eval "$(tcompress plugin install)"
 *     tcompress plugin options c --abs-error 0.01 > filter.h
 *     h5pcc -I. parallel_hdf5.c -o parallel_hdf5 && mpiexec -n 4 ./parallel_hdf5
 */
#include <stdio.h>
#include <unistd.h>

#include <hdf5.h>

#include "filter.h"

enum { NY = 96, NX = 128 };

/* HDF5 has already printed the cause. */
static hid_t check(hid_t result) {
    if (result < 0) MPI_Abort(MPI_COMM_WORLD, 1);
    return result;
}

static hid_t create_dataset(hid_t file) {
    hid_t space = H5Screate_simple(3, (hsize_t[]){0, NY, NX}, (hsize_t[]){H5S_UNLIMITED, NY, NX});
    hid_t creation = H5Pcreate(H5P_DATASET_CREATE);
    check(H5Pset_chunk(creation, 3, (hsize_t[]){8, NY / 2, NX}));
    check(H5Pset_filter(creation, TCZ_FILTER, H5Z_FLAG_MANDATORY, sizeof tcz_parameters / 4, tcz_parameters));
    hid_t dataset = check(H5Dcreate2(file, "T", H5T_NATIVE_DOUBLE, space, H5P_DEFAULT, creation, H5P_DEFAULT));
    H5Pclose(creation), H5Sclose(space);
    return dataset;
}

int main(int count, char **arguments) {
    int rank, ranks, exists = access("steps.h5", F_OK) == 0;
    MPI_Init(&count, &arguments);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Bcast(&exists, 1, MPI_INT, 0, MPI_COMM_WORLD);
    /* This loads the plugin, which HDF5 1.10 does not do by itself when it extends a dataset that it has reopened. */
    if (H5Zfilter_avail(TCZ_FILTER) <= 0) {
        fprintf(stderr, "HDF5_PLUGIN_PATH does not lead to the tcompress plugin\n");
        MPI_Abort(MPI_COMM_WORLD, 1);
    }

    hid_t parallel = H5Pcreate(H5P_FILE_ACCESS), collective = H5Pcreate(H5P_DATASET_XFER);
    check(H5Pset_fapl_mpio(parallel, MPI_COMM_WORLD, MPI_INFO_NULL));
    check(H5Pset_dxpl_mpio(collective, H5FD_MPIO_COLLECTIVE)); /* as every filter needs */
    hid_t file = check(exists ? H5Fopen("steps.h5", H5F_ACC_RDWR, parallel)
                              : H5Fcreate("steps.h5", H5F_ACC_EXCL, H5P_DEFAULT, parallel));
    hid_t dataset = exists ? check(H5Dopen2(file, "T", H5P_DEFAULT)) : create_dataset(file);

    hsize_t shape[3];
    hid_t whole = H5Dget_space(dataset);
    H5Sget_simple_extent_dims(whole, shape, NULL);
    H5Sclose(whole);
    hsize_t step = shape[0]++, low = NY * rank / ranks, rows = NY * (rank + 1) / ranks - low;
    check(H5Dset_extent(dataset, shape));

    static double u[NY][NX];
    for (hsize_t y = 0; y < rows; y++)
        for (int x = 0; x < NX; x++) u[y][x] = 280 + step + x * (low + y) / 700.0;
    hsize_t start[] = {step, low, 0}, part[] = {1, rows, NX};
    hid_t own = H5Screate_simple(3, part, NULL);
    whole = H5Dget_space(dataset);
    check(H5Sselect_hyperslab(whole, H5S_SELECT_SET, start, NULL, part, NULL));
    check(H5Dwrite(dataset, H5T_NATIVE_DOUBLE, own, whole, collective, u));

    H5Sclose(own), H5Sclose(whole), H5Pclose(parallel), H5Pclose(collective);
    check(H5Dclose(dataset));
    check(H5Fclose(file));
    return MPI_Finalize();
}
