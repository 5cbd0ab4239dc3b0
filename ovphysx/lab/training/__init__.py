"""PPO from skrl, the policies that it makes, and replaying and exporting them. Only a run imports PyTorch."""
