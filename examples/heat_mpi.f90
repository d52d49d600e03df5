! Heat conduction on slabs of a 3-D grid with ghost cells, compressed in situ.
!
!     mpif90 $(tcompress config --fortran --mpi) heat_mpi.f90 $(tcompress config --libs) -o heat_mpi
!     mpiexec -n 4 ./heat_mpi 100
!
! Run it again with more steps, or after it was killed, on any number of ranks: it restarts from its last checkpoint.
program heat_mpi
    use, intrinsic :: iso_fortran_env, only: error_unit, real64
    use mpi_f08
    use tcompress
    use tcompress_mpi
    implicit none

    integer, parameter :: nx = 32, ny = 28, nz = 24, checkpoint_every = 20
    character(*), parameter :: ghosts = "ghosts=[0, 0, 1]"
    real(real64), allocatable :: u(:, :, :)
    integer :: me, ranks, low, high, first, steps, step
    character(20) :: argument
    type(tcz_file) :: file
    type(tcz_stream) :: T

    call MPI_Init()
    call MPI_Comm_rank(MPI_COMM_WORLD, me)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks)
    if (ranks > nz) error stop "there are more ranks than planes"
    argument = "40"
    if (command_argument_count() > 0) call get_command_argument(1, argument)
    read (argument, *) steps
    low = nz*me/ranks + 1
    high = nz*(me + 1)/ranks
    allocate (u(nx, ny, low - 1:high + 1))
    call start()

    call check(tcz_create_mpi(file, "heat.tcz", MPI_COMM_WORLD, "append=true"))
    call check(tcz_stream_open(T, file, "T", TCZ_FLOAT64, [nx, ny, nz], &
                               "abs_error=0.01, dims=['x', 'y', 'z', 'time'], attrs={units='K'}, "//ghosts, &
                               start=[1, 1, low], count=[nx, ny, high - low + 1]))
    call check(tcz_truncate(T, first)) ! steps after the checkpoint are about to be computed again
    do step = first + 1, steps
        call check(tcz_append(T, u))
        call advance()
        if (mod(step, checkpoint_every) == 0) then
            call check(tcz_flush(file)) ! first, so that the file never lags behind the checkpoint
            call save_checkpoint()
        end if
    end do
    call check(tcz_close(file))
    if (me == 0) print "(3(a, i0))", "started at step ", first, " on ", ranks, " ranks, and ran to step ", steps
    call MPI_Finalize()

contains

    subroutine check(status)
        integer, intent(in) :: status
        if (status == 0) return
        write (error_unit, "(2a)") "heat_mpi: ", tcz_error()
        call MPI_Abort(MPI_COMM_WORLD, 1)
    end subroutine

    ! Fill u, and set its step.
    subroutine start()
        type(tcz_file) :: checkpoint
        logical :: exists
        integer :: x, y, z
        inquire (file="checkpoint.tcz", exist=exists)
        if (exists) then
            call check(tcz_open(checkpoint, "checkpoint.tcz", "workers=1"))
            call check(tcz_get_attr(checkpoint, "step", first))
            call check(tcz_read(checkpoint, "u", u, start=[1, 1, low], options=ghosts))
            call check(tcz_close(checkpoint))
        else
            first = 0
            do concurrent(x=1:nx, y=1:ny, z=low:high)
                u(x, y, z) = 280 + 60*exp(-((z - 10)**2 + (y - 14)**2 + (x - y)**2)/90.0_real64)
            end do
        end if
    end subroutine

    ! Take one explicit step on a periodic grid, after swapping edge planes with both neighbours.
    subroutine advance()
        real(real64), allocatable :: v(:, :, :)
        integer :: before, after
        before = modulo(me - 1, ranks)
        after = modulo(me + 1, ranks)
        call MPI_Sendrecv(u(:, :, high), nx*ny, MPI_REAL8, after, 0, u(:, :, low - 1), nx*ny, MPI_REAL8, before, 0, &
                          MPI_COMM_WORLD, MPI_STATUS_IGNORE)
        call MPI_Sendrecv(u(:, :, low), nx*ny, MPI_REAL8, before, 0, u(:, :, high + 1), nx*ny, MPI_REAL8, after, 0, &
                          MPI_COMM_WORLD, MPI_STATUS_IGNORE)
        v = u(:, :, low:high)
        u(:, :, low:high) = v + 0.15_real64*(u(:, :, low - 1:high - 1) + u(:, :, low + 1:high + 1) + cshift(v, 1, 1) &
                                             + cshift(v, -1, 1) + cshift(v, 1, 2) + cshift(v, -1, 2) - 6*v)
    end subroutine

    ! The checkpoint keeps every bit, and replaces the one before only once it is whole.
    subroutine save_checkpoint()
        type(tcz_file) :: checkpoint
        call check(tcz_create_mpi(checkpoint, "checkpoint.tcz", MPI_COMM_WORLD, "overwrite=true"))
        call check(tcz_set_attr(checkpoint, "step", step))
        call check(tcz_write(checkpoint, "u", u, "lossless=true, "//ghosts, shape=[nx, ny, nz], start=[1, 1, low]))
        call check(tcz_close(checkpoint))
    end subroutine

end program
