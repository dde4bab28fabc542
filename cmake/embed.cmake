# A script: turns FILES, which have | between them, into the C source OUTPUT. That defines NAME, a
# list of base/embedded.h.

string(REPLACE "|" ";" paths "${FILES}")
set(arrays "#include \"base/embedded.h\"\n")
set(rows "")
foreach(path ${paths})
  get_filename_component(name ${path} NAME)
  string(MAKE_C_IDENTIFIER ${name} array)
  file(READ ${path} digits HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${digits}")
  string(APPEND arrays "static const unsigned char ${array}[] = {${bytes}};\n")
  string(APPEND rows "{\"${name}\", ${array}, sizeof ${array}},\n")
endforeach()
file(WRITE ${OUTPUT} "${arrays}const struct embedded_file ${NAME}[] = {\n${rows}{0}};\n")
