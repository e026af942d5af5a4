"""The tables and figures of Amplayo, Lim and Hwang (2019)."""
