! The HDF5 filter from Fortran, with parallel HDF5. Each rank writes its rows of one field to field.h5.
!
!     eval "$(tcompress plugin install)"
!     tcompress plugin options fortran --abs-error 0.01 > filter.inc
!     h5pfc -I. parallel_hdf5.f90 -o parallel_hdf5 && mpiexec -n 4 ./parallel_hdf5
program parallel_hdf5
    use, intrinsic :: iso_fortran_env, only: real64
    use hdf5
    use mpi
    implicit none
    include "filter.inc"

    integer(hsize_t), parameter :: nx = 128, ny = 96
    real(real64), allocatable :: u(:, :)
    integer(hid_t) :: parallel, creation, collective, file, dataset, whole, own
    integer(hsize_t) :: before, rows, x, y
    integer :: me, ranks, error
    logical :: is_found

    call MPI_Init(error)
    call MPI_Comm_rank(MPI_COMM_WORLD, me, error)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
    before = ny*me/ranks
    rows = ny*(me + 1)/ranks - before
    u = reshape([((280 + x*y/700.0_real64, x=0, nx - 1), y=before, before + rows - 1)], [nx, rows])

    call h5open_f(error)
    call h5zfilter_avail_f(TCZ_FILTER, is_found, error)
    if (.not. is_found) error stop "HDF5_PLUGIN_PATH does not lead to the tcompress plugin"
    call h5pcreate_f(H5P_FILE_ACCESS_F, parallel, error)
    call h5pset_fapl_mpio_f(parallel, MPI_COMM_WORLD, MPI_INFO_NULL, error)
    call h5fcreate_f("field.h5", H5F_ACC_TRUNC_F, file, error, access_prp=parallel)
    call check()

    call h5pcreate_f(H5P_DATASET_CREATE_F, creation, error)
    call h5pset_chunk_f(creation, 2, [nx, ny/2], error)
    ! The flags are 0, which makes the filter mandatory.
    call h5pset_filter_f(creation, TCZ_FILTER, 0, size(tcz_parameters, kind=size_t), tcz_parameters, error)
    call h5screate_simple_f(2, [nx, ny], whole, error)
    call h5dcreate_f(file, "T", H5T_NATIVE_DOUBLE, whole, dataset, error, creation)
    call check()

    call h5screate_simple_f(2, [nx, rows], own, error)
    call h5sselect_hyperslab_f(whole, H5S_SELECT_SET_F, [0_hsize_t, before], [nx, rows], error)
    call h5pcreate_f(H5P_DATASET_XFER_F, collective, error)
    call h5pset_dxpl_mpio_f(collective, H5FD_MPIO_COLLECTIVE_F, error) ! as every filter needs
    call h5dwrite_f(dataset, H5T_NATIVE_DOUBLE, u, [nx, rows], error, own, whole, collective)
    call check()

    call h5dclose_f(dataset, error)
    call h5fclose_f(file, error)
    call check()
    call h5close_f(error)
    call MPI_Finalize(error)

contains

    ! HDF5 has already printed the cause.
    subroutine check()
        if (error /= 0) call MPI_Abort(MPI_COMM_WORLD, 1, error)
    end subroutine

end program
