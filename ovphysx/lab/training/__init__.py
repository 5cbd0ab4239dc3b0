"""PPO from skrl, the policies that it makes, and replaying them. Only `learner` imports PyTorch."""
