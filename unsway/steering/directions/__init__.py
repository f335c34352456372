"""The paper's gates, and the profiles that they steer by."""
