// A shared library that is no module.
int unrelated() { return 0; }
