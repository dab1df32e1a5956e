# From the top of the checkout: docker build -f deploy/Dockerfile -t unspool:0.1.0 .
FROM debian:12 AS build
COPY . /unspool
RUN rm -rf /unspool/build && /unspool/scripts/build

FROM debian:12-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates libbpf1 libcapstone4 \
    libcurl4 libdeflate0 libelf1 libjansson4 libprotobuf-c1 libunistring2 libzydis4.0 \
    && rm -rf /var/lib/apt/lists
COPY --from=build /unspool/build/unspool /usr/bin/
ENTRYPOINT ["unspool"]
