find_package(CLI11 CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(tensorferry_cli ${sources})
set_target_properties(tensorferry_cli PROPERTIES OUTPUT_NAME tensorferry)
target_link_libraries(tensorferry_cli PRIVATE tensorferry_convert CLI11::CLI11 nlohmann_json::nlohmann_json)
target_link_options(tensorferry_cli PRIVATE LINKER:--gc-sections)
