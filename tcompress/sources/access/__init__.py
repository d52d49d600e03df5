"""Reading and writing arrays a box at a time, in bounded memory."""
