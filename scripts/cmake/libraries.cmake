# Defines one interface target, library_NAME, for each third-party library. Every module may use `library_common`.
find_package(CLI11 REQUIRED)
find_package(CURL REQUIRED)
find_package(DCMTK CONFIG REQUIRED)
find_package(fmt REQUIRED)
find_package(libjpeg-turbo REQUIRED)
# FindMPI runs MPI's compiler wrapper, which may belong to another installation on PATH.
find_library(MPI_LIBRARY mpi REQUIRED)
find_path(MPI_INCLUDE_DIR mpi.h REQUIRED)

find_package(nlohmann_json REQUIRED)
find_package(OpenCV REQUIRED COMPONENTS core imgcodecs imgproc)
find_package(OpenJPEG REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(spdlog REQUIRED)
find_package(Threads REQUIRED)

cxrsev_library(common fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)
cxrsev_library(cli11 CLI11::CLI11)
cxrsev_library(curl CURL::libcurl)
cxrsev_library(dcmtk DCMTK::dcmdata DCMTK::dcmjpeg DCMTK::dcmjpls)
cxrsev_library(dl ${CMAKE_DL_LIBS})
cxrsev_library(llama ${CMAKE_DL_LIBS}) # loaded at run time
cxrsev_library(mpi ${MPI_LIBRARY})
target_include_directories(library_mpi SYSTEM INTERFACE ${MPI_INCLUDE_DIR})
cxrsev_library(opencv opencv_core opencv_imgcodecs opencv_imgproc)
cxrsev_library(openjpeg openjp2)
cxrsev_library(openssl OpenSSL::Crypto)
cxrsev_library(spdlog spdlog::spdlog)
cxrsev_library(turbojpeg libjpeg-turbo::turbojpeg)
cxrsev_library(xxhash) # used header-only

if(torch_has_cuda)
  find_library(NCCL_LIBRARY nccl REQUIRED)
  target_link_libraries(library_mpi INTERFACE ${NCCL_LIBRARY})
endif()

if(BUILD_TESTING)
  find_package(GTest CONFIG REQUIRED)
  cxrsev_library(gtest GTest::gmock GTest::gtest_main)
endif()
