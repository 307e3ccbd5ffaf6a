name: chatml
