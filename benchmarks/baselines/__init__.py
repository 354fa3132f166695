"""How well slow runs are told from ordinary ones, on simulated DAGs. Run: python -m benchmarks.baselines"""
