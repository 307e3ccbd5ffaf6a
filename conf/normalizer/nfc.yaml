name: nfc
steps: [nfc]
