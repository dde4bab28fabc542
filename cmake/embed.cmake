# A script: turns FILES, which have | between them, into the C source OUTPUT. That defines the array
# <TYPE>s of HEADER, with a name, data and size for each file, and then a zeroed row.

string(REPLACE "|" ";" paths "${FILES}")
set(arrays "#include \"${HEADER}\"\n")
set(rows "")
foreach(path ${paths})
  get_filename_component(name ${path} NAME)
  string(MAKE_C_IDENTIFIER ${name} array)
  file(READ ${path} digits HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${digits}")
  string(APPEND arrays "static const unsigned char ${array}[] = {${bytes}};\n")
  string(APPEND rows "{\"${name}\", ${array}, sizeof ${array}},\n")
endforeach()
file(WRITE ${OUTPUT} "${arrays}const struct ${TYPE} ${TYPE}s[] = {\n${rows}{0}};\n")
