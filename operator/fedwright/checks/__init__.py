"""What the sites' counts say about an experiment before it trains. Nothing here imports torch."""
