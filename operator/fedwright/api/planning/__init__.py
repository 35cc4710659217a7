"""From a spec to the runs that it calls for."""
