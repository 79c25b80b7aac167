// Gives a module its own copy of fmt's functions. A module with a private libstdc++ also has a
// private operator delete, which must not be handed a string that the shared fmt has allocated.
#include <fmt/format-inl.h>

// These two instantiations free the module from the shared fmt entirely, so it brings none into a
// user's process.
template auto fmt::detail::decimal_point_impl<char>(fmt::locale_ref) -> char;
template auto fmt::detail::thousands_sep_impl<char>(fmt::locale_ref)
    -> fmt::detail::thousands_sep_result<char>;
