find_package(GTest REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(unit_tests ${sources})
target_compile_definitions(unit_tests PRIVATE TENSORFERRY_PASS_TESTS="${PROJECT_SOURCE_DIR}/tests/passes")
target_link_libraries(unit_tests PRIVATE tensorferry_convert GTest::gtest_main)
