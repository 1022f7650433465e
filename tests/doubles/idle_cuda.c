// CUDA, cuBLAS and cuDNN on a GPU that computes nothing. Its memory is the host's, and every other call succeeds.
#include <cuda_runtime_api.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static int handle;  // any address will do for a stream, an event or a descriptor
long copies_to_host;

#define MAKES_HANDLE(name) int name(void **made) { return *made = &handle, 0; }
MAKES_HANDLE(cublasCreate_v2) MAKES_HANDLE(cublasLtCreate) MAKES_HANDLE(cudnnCreate)
MAKES_HANDLE(cudnnCreateTensorDescriptor) MAKES_HANDLE(cudnnCreatePoolingDescriptor)
MAKES_HANDLE(cudnnCreateReduceTensorDescriptor) MAKES_HANDLE(cuCtxGetCurrent) MAKES_HANDLE(cuDevicePrimaryCtxRetain)

void **__cudaRegisterFatBinary(void *binary) { return (void **)&handle; }
cudaError_t cudaGetDeviceCount(int *count) { return *count = 1, 0; }
cudaError_t cudaGetDevice(int *device) { return *device = 0; }
cudaError_t cudaDriverGetVersion(int *version) { return *version = 13000, 0; }
cudaError_t cudaRuntimeGetVersion(int *version) { return *version = 13000, 0; }
cudaError_t cudaMemGetInfo(size_t *available, size_t *total) { return *available = *total = 8ul << 30, 0; }
cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr which, int device) { return *value = 0; }
cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *card, int device) {
  *card = (struct cudaDeviceProp){
      .name = "Idle", .major = 8, .minor = 6, .warpSize = 32, .multiProcessorCount = 64, .totalGlobalMem = 8ul << 30,
      .maxThreadsPerBlock = 1024, .maxThreadsPerMultiProcessor = 1536, .sharedMemPerBlock = 48 << 10,
      .maxThreadsDim = {1024, 1024, 64}, .maxGridSize = {INT32_MAX, 65535, 65535}};
  return 0;
}
cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags) { return *stream = (void *)&handle, 0; }
cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags) { return *event = (void *)&handle, 0; }
cudaError_t cudaStreamIsCapturing(cudaStream_t stream, enum cudaStreamCaptureStatus *status) { return *status = 0; }
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph) { return *graph = (void *)&handle, 0; }
cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void *data) { return function(data), 0; }

cudaError_t cudaMalloc(void **memory, size_t size) {
  return posix_memalign(memory, 256, size) ? cudaErrorMemoryAllocation : 0;
}
cudaError_t cudaMallocHost(void **memory, size_t size) { return cudaMalloc(memory, size); }
cudaError_t cudaFree(void *memory) { return free(memory), 0; }
cudaError_t cudaFreeHost(void *memory) { return free(memory), 0; }
cudaError_t cudaMemcpy(void *target, const void *source, size_t size, enum cudaMemcpyKind kind) {
  copies_to_host += kind == cudaMemcpyDeviceToHost;
  return memmove(target, source, size), 0;
}
cudaError_t cudaMemcpyAsync(void *target, const void *source, size_t size, enum cudaMemcpyKind kind, cudaStream_t on) {
  return cudaMemcpy(target, source, size, kind);
}

size_t cudnnGetVersion(void) { return 91000; }
const char *cudnnGetErrorString(int status) { return "refused"; }
int cudnnGetReductionIndicesSize(void *h, void *reduction, void *x, void *y, size_t *size) { return *size = 0; }
int cudnnGetReductionWorkspaceSize(void *h, void *reduction, void *x, void *y, size_t *size) { return *size = 0; }
int cudnnBackendCreateDescriptor(int kind, void **made) { return *made = &handle, 0; }
// Asked for engines, there is one. Asked for anything else, there is none, or it is 0.
int cudnnBackendGetAttribute(void *descriptor, int name, int type, int64_t room, int64_t *count, void *values) {
  enum { INT64 = 3, DESCRIPTOR = 15, INT32 = 23 };
  if (count) *count = type == DESCRIPTOR || type == INT64;
  if (values && (type == INT64 || type == INT32)) memset(values, 0, type == INT64 ? 8 : 4);
  return 0;
}
