name: nfkc
steps: [nfkc]
