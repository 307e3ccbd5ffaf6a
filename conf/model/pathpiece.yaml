name: pathpiece
alphabet: chars
