from fedwright.api.catalog import STRATEGIES

FOR_TWO_SITES = [name for name, entry in STRATEGIES.items() if entry.least_sites <= 2]
