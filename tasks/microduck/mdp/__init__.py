"""MDP terms that several MicroDuck tasks share.

Every term is written for CUDA graph capture: it resets by mask, updates its state in place, reads
curriculum values from tensors and never synchronizes with the host.
"""
