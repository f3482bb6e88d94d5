import io.grpc.Attributes;
import io.grpc.MethodDescriptor;
import io.grpc.Server;
import io.grpc.ServerCallHandler;
import io.grpc.ServerServiceDefinition;
import io.grpc.ServerTransportFilter;
import io.grpc.Status;
import io.grpc.netty.NettyServerBuilder;
import io.grpc.stub.ServerCalls;
import io.grpc.stub.StreamObserver;
import java.io.ByteArrayInputStream;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.io.UncheckedIOException;
import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.util.HexFormat;
import java.util.concurrent.TimeUnit;

/** A Core on grpc-java that appends each request to a file. java_core.py sets its properties. */
public final class Core {
    static final String METHOD = System.getProperty("method");
    static final MethodDescriptor.MethodType SHAPE =
            MethodDescriptor.MethodType.valueOf(System.getProperty("shape"));
    static final byte[] ACCEPTANCE = HexFormat.of().parseHex(System.getProperty("acceptance"));
    static final String BEHAVIOUR = System.getProperty("behaviour", "answer");

    static final MethodDescriptor.Marshaller<byte[]> BYTES = new MethodDescriptor.Marshaller<>() {
        public InputStream stream(byte[] message) {
            return new ByteArrayInputStream(message);
        }

        public byte[] parse(InputStream stream) {
            try {
                return stream.readAllBytes();
            } catch (IOException error) {
                throw new UncheckedIOException(error);
            }
        }
    };

    public static void main(String[] arguments) throws Exception {
        var method = MethodDescriptor.newBuilder(BYTES, BYTES)
                .setType(SHAPE).setFullMethodName(METHOD).build();
        var service = ServerServiceDefinition.builder(method.getServiceName())
                .addMethod(method, handler()).build();
        var builder = NettyServerBuilder
                .forAddress(new InetSocketAddress("127.0.0.1", Integer.getInteger("port")))
                .maxInboundMessageSize(Integer.getInteger("max_request_bytes", 4 << 20))
                .maxConnectionAge(Long.getLong("max_age_seconds", Long.MAX_VALUE), TimeUnit.SECONDS)
                .addTransportFilter(new ServerTransportFilter() {
                    public Attributes transportReady(Attributes attributes) {
                        System.out.println("connection");
                        return attributes;
                    }
                });
        Server server = builder.addService(service).build().start();
        Runtime.getRuntime().addShutdownHook(new Thread(() -> shutDownGracefully(server)));
        server.awaitTermination();
    }

    static void shutDownGracefully(Server server) {
        try {
            server.shutdown().awaitTermination();
        } catch (InterruptedException error) {
            server.shutdownNow();
        }
    }

    static ServerCallHandler<byte[], byte[]> handler() {
        if (SHAPE == MethodDescriptor.MethodType.UNARY) {
            return ServerCalls.asyncUnaryCall((request, responses) -> {
                keep(request);
                responses.onNext(ACCEPTANCE);
                responses.onCompleted();
            });
        }
        return ServerCalls.asyncBidiStreamingCall(Core::stream);
    }

    static StreamObserver<byte[]> stream(StreamObserver<byte[]> responses) {
        boolean isBidirectional = SHAPE == MethodDescriptor.MethodType.BIDI_STREAMING;
        return new StreamObserver<>() {
            public void onNext(byte[] request) {
                keep(request);
                if (isBidirectional && !BEHAVIOUR.equals("never_answer")) {
                    responses.onNext(ACCEPTANCE);
                }
                if (BEHAVIOUR.equals("answer_then_fail")) {
                    responses.onError(Status.INTERNAL.withDescription("one only").asException());
                }
            }

            public void onError(Throwable error) {}

            public void onCompleted() {
                if (!isBidirectional) {
                    responses.onNext(ACCEPTANCE);
                }
                responses.onCompleted();
            }
        };
    }

    /** A record is the time in milliseconds, the length, and the request. */
    static synchronized void keep(byte[] request) {
        var record = ByteBuffer.allocate(12 + request.length);
        record.putLong(System.currentTimeMillis()).putInt(request.length).put(request);
        try (OutputStream file = new FileOutputStream("requests", true)) {
            file.write(record.array());
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }
}
