// Gives a module its own copy of fmt's functions. A module with a private libstdc++ also has a
// private operator delete, which must not be handed a string that the shared fmt has allocated.
#include <fmt/format-inl.h>
