# As in the real one, there is pip, and no compiler and no git.
FROM localhost/debian
RUN apt-get update && apt-get install -y ca-certificates netbase python3-pip && apt-get clean \
    && rm /usr/lib/python3.11/EXTERNALLY-MANAGED && ln -s /usr/bin/python3 /usr/local/bin/python \
    && cp /etc/machine-authorities.crt /etc/ssl/certs/ca-certificates.crt
CMD ["python3"]
