from icl_noise.cli.train import main

if __name__ == "__main__":
    main()
