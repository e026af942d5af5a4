"""The tables and figures of Marzban and Crick."""
