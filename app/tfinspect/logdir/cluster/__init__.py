"""Workers on a Dask cluster. Only `connection` and `dask_workers` import Dask."""
