"""The one way from an array to its encoded chunks, whoever calls it and wherever it runs."""
