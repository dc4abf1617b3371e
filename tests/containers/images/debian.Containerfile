FROM scratch
COPY root /
ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
RUN apt-get clean && echo 'APT::Install-Recommends false;' >/etc/apt/apt.conf.d/no-recommends
