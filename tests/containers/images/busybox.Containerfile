FROM localhost/debian AS build
RUN apt-get update && apt-get install -y busybox-static \
    && mkdir -p /image/bin /image/etc && mkdir -m 1777 /image/tmp \
    && cp /bin/busybox /image/bin && chroot /image /bin/busybox --install -s /bin

FROM scratch
COPY --from=build /image /
CMD ["sh"]
