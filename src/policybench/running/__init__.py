"""Executes planned jobs, on this machine or on a cluster, and shows their progress."""

# BLAS libraries read these once, on import. One thread keeps results independent of the cores.
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
