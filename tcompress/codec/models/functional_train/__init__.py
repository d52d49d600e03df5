"""The functional train: a sparse tensor train of polynomials, for scattered samples of up to 16 inputs."""
