"""What we need of other libraries' private names: a file for each library, to look at when it changes."""
