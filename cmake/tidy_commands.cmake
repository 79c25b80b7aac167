# A script: copies the compile commands FROM to the file TO, without their precompiled headers. Only
# the clang that made those can read them. So clang-tidy also finds an #include that a file lacks.
file(READ ${FROM} commands)
string(REGEX REPLACE " -Xclang -include-pch -Xclang [^\n]*/cmake_pch\\.hxx(\\\\\")?" "" commands "${commands}")
file(WRITE ${TO} "${commands}")
