add_subdirectory(engine)
add_subdirectory(programs)
add_subdirectory(stand_ins)
