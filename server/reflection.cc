#include "server/reflection.h"

#include <atomic>
#include <cstddef>
#include <memory>
#include <set>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "google/protobuf/descriptor.h"
#include "google/protobuf/descriptor.pb.h"
#include "google/protobuf/message.h"
#include "grpcpp/impl/rpc_service_method.h"
#include "grpcpp/impl/server_callback_handlers.h"
#include "grpcpp/support/byte_buffer.h"
#include "grpcpp/support/server_callback.h"
#include "proto/api.h"

namespace meshplan {
namespace {

using ::google::protobuf::Descriptor;
using ::google::protobuf::DescriptorPool;
using ::google::protobuf::FieldDescriptor;
using ::google::protobuf::FileDescriptor;
using ::google::protobuf::Message;
using ::google::protobuf::MethodDescriptor;
using FileSet = absl::flat_hash_set<const FileDescriptor*>;

// A request holds a host and a name.
constexpr size_t kMaxRequestBytes = 4096;
constexpr int kMaxStreams = 16;

// gRPC installs no headers for these messages, so their fields go by name.
const FieldDescriptor* Field(const Message& message, std::string_view name) {
  return message.GetDescriptor()->FindFieldByName(name);
}

Message& Part(Message& message, std::string_view name) {
  const FieldDescriptor* field = Field(message, name);
  return field->is_repeated()
             ? *message.GetReflection()->AddMessage(&message, field)
             : *message.GetReflection()->MutableMessage(&message, field);
}

void Set(Message& message, std::string_view name, const std::string& text) {
  message.GetReflection()->SetString(&message, Field(message, name), text);
}

std::unique_ptr<Message> New(const Descriptor* type) {
  return std::unique_ptr<Message>(
      google::protobuf::MessageFactory::generated_factory()
          ->GetPrototype(type)
          ->New());
}

// Adds `file`, and then all that it imports.
void AddFile(const FileDescriptor& file, FileSet& added, Message& files) {
  if (!added.insert(&file).second) return;
  google::protobuf::FileDescriptorProto description;
  file.CopyTo(&description);
  files.GetReflection()->AddString(&files,
                                   Field(files, "file_descriptor_proto"),
                                   description.SerializeAsString());
  for (int i = 0; i < file.dependency_count(); ++i) {
    AddFile(*file.dependency(i), added, files);
  }
}

// False if there is no such thing. The API has no extensions.
bool Answer(const Message& request, const std::set<std::string>& services,
            Message& response) {
  const FieldDescriptor* asked =
      request.GetReflection()->GetOneofFieldDescriptor(
          request, request.GetDescriptor()->FindOneofByName("message_request"));
  if (asked == nullptr || asked->name() == "file_containing_extension") {
    return false;
  }
  const std::string name = request.GetReflection()->GetString(request, asked);
  const DescriptorPool& pool = *DescriptorPool::generated_pool();
  if (asked->name() == "list_services") {
    Message& list = Part(response, "list_services_response");
    for (const std::string& service : services) {
      Set(Part(list, "service"), "name", service);
    }
    return true;
  }
  if (asked->name() == "all_extension_numbers_of_type") {
    if (pool.FindMessageTypeByName(name) == nullptr) return false;
    Set(Part(response, "all_extension_numbers_response"), "base_type_name",
        name);
    return true;
  }
  const FileDescriptor* file = asked->name() == "file_by_filename"
                                   ? pool.FindFileByName(name)
                                   : pool.FindFileContainingSymbol(name);
  if (file == nullptr) return false;
  FileSet added;
  AddFile(*file, added, Part(response, "file_descriptor_response"));
  return true;
}

// Reads a request only when the last answer is sent.
class ReflectionCall final
    : public grpc::ServerBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer> {
 public:
  ReflectionCall(const MethodDescriptor& method,
                 const std::set<std::string>& services,
                 std::atomic<int>& open_streams)
      : method_(method), services_(services), open_streams_(open_streams) {
    if (++open_streams_ <= kMaxStreams) {
      StartRead(&bytes_);
    } else {
      Finish({grpc::UNAVAILABLE,
              "busy: all streams of reflection are taken; retry"});
    }
  }
  ~ReflectionCall() override { --open_streams_; }

 private:
  void OnReadDone(bool ok) override {
    if (!ok) return Finish(grpc::Status::OK);
    if (bytes_.Length() > kMaxRequestBytes) {
      bytes_.Clear();
      return Finish({grpc::RESOURCE_EXHAUSTED,
                     absl::StrCat("a request for reflection may have ",
                                  kMaxRequestBytes, " bytes")});
    }
    const std::unique_ptr<Message> response = New(method_.output_type());
    Message& request = Part(*response, "original_request");
    grpc::Slice slice;
    if (!bytes_.DumpToSingleSlice(&slice).ok() ||
        !request.ParseFromArray(slice.begin(), slice.size())) {
      return Finish({grpc::INVALID_ARGUMENT, "cannot parse the request"});
    }
    if (!Answer(request, services_, *response)) {
      Message& error = Part(*response, "error_response");
      error.GetReflection()->SetInt32(&error, Field(error, "error_code"),
                                      grpc::NOT_FOUND);
      Set(error, "error_message", "no such file, symbol or extension");
    }
    slice = grpc::Slice(response->SerializeAsString());
    grpc::ByteBuffer(&slice, 1).Swap(&bytes_);
    StartWrite(&bytes_);
  }

  void OnWriteDone(bool ok) override {
    if (!ok) return Finish(grpc::Status::CANCELLED);
    bytes_.Clear();
    StartRead(&bytes_);
  }

  void OnDone() override { delete this; }

  const MethodDescriptor& method_;
  const std::set<std::string>& services_;
  std::atomic<int>& open_streams_;
  grpc::ByteBuffer bytes_;
};

}  // namespace

ReflectionService::ReflectionService() {
  for (const char* name : {"grpc.reflection.v1.ServerReflection",
                           "grpc.reflection.v1alpha.ServerReflection"}) {
    const MethodDescriptor* method =
        DescriptorPool::generated_pool()->FindServiceByName(name)->method(0);
    List(name);
    AddMethod(new grpc::internal::RpcServiceMethod(
        paths_.insert(PathOf(*method)).first->c_str(),
        grpc::internal::RpcMethod::BIDI_STREAMING, nullptr));
    MarkMethodRawCallback(
        paths_.size() - 1,
        new grpc::internal::CallbackBidiHandler<grpc::ByteBuffer,
                                                grpc::ByteBuffer>(
            [this, method](grpc::CallbackServerContext*) {
              return new ReflectionCall(*method, services_, open_streams_);
            }));
  }
}

}  // namespace meshplan
