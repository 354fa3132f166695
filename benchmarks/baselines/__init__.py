"""How well slow runs are told from ordinary ones, on simulated or real runs. Run: python -m benchmarks.baselines"""
