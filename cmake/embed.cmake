# A script: turns the files of FOLDER into the C source OUTPUT, which defines src/serve/page.h.

file(GLOB names RELATIVE ${FOLDER} ${FOLDER}/*)
set(arrays "#include \"serve/page.h\"\n")
set(rows "")
foreach(name ${names})
  string(MAKE_C_IDENTIFIER ${name} array)
  file(READ ${FOLDER}/${name} digits HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${digits}")
  string(APPEND arrays "static const unsigned char ${array}[] = {${bytes}};\n")
  string(APPEND rows "{\"${name}\", ${array}, sizeof ${array}},\n")
endforeach()
file(WRITE ${OUTPUT} "${arrays}const struct page_file page_files[] = {\n${rows}{0}};\n")
