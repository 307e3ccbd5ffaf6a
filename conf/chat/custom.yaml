# The template in the file that chat.template names.
name: custom
